"""Kernels of the ops that carry a state from one step to the next: LSTM, RNN and SVDF."""
