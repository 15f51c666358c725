"""One small pixel model, with the designs of six published methods as presets."""
