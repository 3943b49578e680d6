"""What `Network` delegates to: from the user's data to an engine's feeds, and back to answers."""
