"""What Caper, Cromwell and miniwdl would send, and hpcsubmit as their backend."""
