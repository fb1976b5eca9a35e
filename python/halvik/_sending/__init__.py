"""Pickling: what a model is sent as, and how it is opened again where it lands.

Pickles name `arrive`, so it stays here under that name. It can then refuse any later format.
"""

from halvik._sending.envelope import arrive
from halvik._sending.models import register

__all__ = ["arrive", "register"]
