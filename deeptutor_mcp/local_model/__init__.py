"""An embedding model that runs on this machine, for DeepTutor to search by meaning with."""
