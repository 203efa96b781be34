"""An independent verifier of Tallystick's evidence, written from CONTRACTS.md."""
