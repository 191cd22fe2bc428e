"""Makes a document fit for DeepTutor, and draws a PDF's pages."""
