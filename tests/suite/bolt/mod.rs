//! Projects, inventories, tasks and data that were written for Bolt and Hiera.
