"""What a model can say about text: its probability, words for a blank, and nearest neighbours."""
