//! The rules of the jobs, on clusters that exist only as probes.
