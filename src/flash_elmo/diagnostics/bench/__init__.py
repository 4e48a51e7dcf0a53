"""What `flash-elmo bench` and `make bench` measure with. Start at sweep.py."""
