"""Where codes come from: reference models, a recipe, trained models, or returned files."""
