"""The configuration file as validated, frozen models. Unknown keys are errors."""
