"""`gradecast analyze`: froth features of recordings, pictures and streams."""
