"""From YAML and overrides to points, their forecasts and their shards."""
