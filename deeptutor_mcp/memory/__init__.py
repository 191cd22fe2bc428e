"""DeepTutor's memory: reading its documents, and having DeepTutor update them. We never write them."""
