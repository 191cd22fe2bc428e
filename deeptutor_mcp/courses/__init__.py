"""The courses, mastery paths and readings that DeepTutor owns. The rules of study import only `model`."""
