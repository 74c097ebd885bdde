"""Group the faces of an unlabeled album by person."""
