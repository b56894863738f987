//! YAML plans, their expression language, and the functions that both kinds of plan share.
