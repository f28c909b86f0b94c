"""Text and transcripts, in every form that they are read in."""
