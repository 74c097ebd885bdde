"""What a recognizer with a dense detector adds: scenes as samples, and box verification."""
