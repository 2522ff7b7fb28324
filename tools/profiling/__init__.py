"""Where an invoke spends its time and its memory."""
