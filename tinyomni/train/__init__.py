"""Fits a projector or a backbone to labelled media, through the job's own decoders and prompts."""
