"""LSTM, RNN and SVDF, in float32, with 8-bit weights and float inputs (hybrid), and in integers."""
