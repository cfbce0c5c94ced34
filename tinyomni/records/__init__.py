"""The data that passes between stages. It holds no logic of any stage, and needs only numpy."""
