"""The folder that children work in, and who may write there."""
