//! Every transport and way of logging in, against real servers.
