"""OpenRTB types, macros and tokens."""
