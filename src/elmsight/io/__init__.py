"""Reading frames from files, directories, recordings and cameras."""
