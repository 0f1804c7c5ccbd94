"""Develop an agent: check, trace, backtest and sweep it. Nothing here stores results."""
