"""The vision-language backbones."""
