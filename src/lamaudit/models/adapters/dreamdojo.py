"""DreamDojo's latent action model: AdaWorld's, on frames of 4 to 3."""

from functools import partial

from lamaudit.models.adapters import adaworld

read = partial(adaworld.read, name="dreamdojo")
build = adaworld.build
