"""The promises, each checked as the run goes against what really happened."""
