"""HDF5 files in the layout of robomimic, which LIBERO, MimicGen and Isaac Lab share."""
