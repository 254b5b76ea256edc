"""What the commands do beside serving: backtest, analyze, import, check, back up, demo."""
