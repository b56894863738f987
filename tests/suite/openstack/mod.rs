//! The openstack module, through the binary.
