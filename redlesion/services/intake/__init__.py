"""Import photographs and patient lists, and assign each photograph to the right patient."""
