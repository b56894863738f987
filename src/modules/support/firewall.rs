//! Rules as `tasks/keelbolt/lib/firewall.sh` reads them.

use ipnet::IpNet;

/// A range as the scripts take it: a single address is written without its prefix length.
pub fn source_word(range: IpNet) -> String {
    if range == IpNet::from(range.addr()) {
        range.addr().to_string()
    } else {
        range.to_string()
    }
}
