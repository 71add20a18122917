"""Episodes of agents that are services, whose processes may outlive an episode."""
