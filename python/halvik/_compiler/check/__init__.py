"""Runs a new module beside a reference, since the compiler's mistakes are otherwise silent."""
