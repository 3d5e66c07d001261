"""What the user wrote, and nothing else."""
