"""Private: the commands, and the functions behind them."""
