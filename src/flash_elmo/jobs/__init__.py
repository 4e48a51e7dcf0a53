"""`flash-elmo embed` as a job that can be resumed, or spread over a cluster."""
