//! The resources behind the mock, with the refusals of Neutron that depend on the order of requests.

use std::collections::HashMap;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::mock::Request;

const INTERFACE: &str = "network:router_interface";

/// A status, and the `type` of Neutron's error.
pub type Refusal = (u16, &'static str);
const NOT_FOUND: Refusal = (404, "NotFound");

pub struct Cloud {
    url: String,
    collections: HashMap<String, Vec<Value>>,
    made: usize,
}

impl Cloud {
    pub fn new(url: &str) -> Cloud {
        let collections = json!({
            "images": [
                {"id": "i", "name": "blank", "status": "active"},
                {"id": "d", "name": "debian-12", "status": "active"},
            ],
            "flavors": [
                {"id": "f", "name": "small", "vcpus": 1, "ram": 512, "disk": 1},
                {"id": "4", "name": "m1.large", "vcpus": 4, "ram": 8192, "disk": 80},
            ],
            "networks": [{"id": "out", "name": "public", "router:external": true}, {"id": "in", "name": "front"}],
            "subnets": [{"id": "s", "name": "front-a", "network_id": "in", "ip_version": 4, "cidr": "10.1.0.0/24"}],
            "routers": [{"id": "r", "name": "edge", "external_gateway_info": {"network_id": "out"}}],
            "ports": [{
                "id": "g", "network_id": "in", "fixed_ips": [{"subnet_id": "s", "ip_address": "10.1.0.1"}],
                "device_id": "r", "device_owner": INTERFACE,
            }],
        });
        Cloud {
            url: url.into(),
            collections: serde_json::from_value(collections).unwrap(),
            made: 0,
        }
    }

    pub fn all(&self, collection: &str) -> &[Value] {
        self.collections.get(collection).map_or(&[], Vec::as_slice)
    }

    pub fn work(&mut self, request: &Request) -> Result<Value, Refusal> {
        let words: Vec<&str> = request
            .line
            .split([' ', '/'])
            .filter(|word| !word.is_empty())
            .collect();
        let plural = words.get(3).unwrap_or(&"").replace('-', "_");
        let (key, body) = (plural.trim_end_matches('s'), &request.body);
        match words[..] {
            ["POST", "v3", "auth", "tokens"] => Ok(self.token()),
            ["GET", _, _, "limits"] | ["GET", _, _, "quotas", ..] => Ok(json!({})),
            ["GET", _, _, _] | ["GET", _, _, _, "detail"] => {
                let network = request
                    .query
                    .split('&')
                    .find_map(|filter| filter.strip_prefix("network_id="));
                let shown = self
                    .all(&plural)
                    .iter()
                    .filter(|it| network.is_none_or(|id| it["network_id"] == id));
                Ok(json!({&plural: shown.collect::<Vec<_>>()}))
            }
            ["POST", _, _, _] => Ok(json!({key: self.create(key, body[key].clone())?})),
            ["PUT", _, _, _, id, "tags"] => {
                self.find(&plural, &id.into())?["tags"] = body["tags"].clone();
                Ok(body.clone())
            }
            ["PUT", _, _, "routers", id, "add_router_interface"] => {
                self.plug(&body["port_id"], id, INTERFACE)?;
                Ok(json!({"id": id, "port_id": body["port_id"]}))
            }
            ["PUT", _, _, "routers", id, "remove_router_interface"] => {
                self.remove_interface(&body["port_id"], id)?;
                Ok(json!({"id": id, "port_id": body["port_id"]}))
            }
            ["DELETE", _, _, _, id] => self.delete(&plural, &id.into()).map(|()| Value::Null),
            _ => Err(NOT_FOUND),
        }
    }

    fn token(&self) -> Value {
        let service = |kind: &str| {
            let at = |interface: &str, path: &str| {
                let url = format!("{}/{kind}{path}", self.url);
                json!({"interface": interface, "region_id": "one", "url": url})
            };
            json!({"type": kind, "endpoints": [at("internal", "-inside/"), at("public", "")]})
        };
        let catalog = ["compute", "network", "image"].map(service);
        json!({"token": {"project": {"id": "p"}, "catalog": catalog}})
    }

    fn create(&mut self, kind: &str, mut made: Value) -> Result<Value, Refusal> {
        self.made += 1;
        let id = format!("id-{}", self.made);
        (made["id"], made["status"]) = (id.clone().into(), "ACTIVE".into());
        match kind {
            "subnet" => {
                self.find("networks", &made["network_id"])?;
                made["gateway_ip"] = address(&made, 0);
            }
            "port" => {
                let (number, fixed) = (self.made, &mut made["fixed_ips"][0]);
                let free = address(self.find("subnets", &fixed["subnet_id"])?, number);
                fixed
                    .as_object_mut()
                    .unwrap()
                    .entry("ip_address")
                    .or_insert(free);
            }
            "floatingip" => {
                let inside = subnet_of(self.find("ports", &made["port_id"])?).clone();
                let leads_out = |router: &&Value| {
                    router["external_gateway_info"]["network_id"] == made["floating_network_id"]
                        && self.has_port(|port| {
                            port["device_id"] == router["id"] && *subnet_of(port) == inside
                        })
                };
                let router = self.all("routers").iter().find(leads_out);
                made["router_id"] =
                    router.ok_or((404, "ExternalGatewayForFloatingIPNotFound"))?["id"].clone();
                // On loopback, so that a login by mistake does not leave the machine.
                made["floating_ip_address"] = "127.0.113.9".into();
            }
            "security_group" => made["security_group_rules"] = json!([]),
            "security_group_rule" => {
                let group = self.find("security_groups", &made["security_group_id"])?;
                group["security_group_rules"]
                    .as_array_mut()
                    .unwrap()
                    .push(made.clone());
            }
            "server" => self.plug(&made["networks"][0]["port"], &id, "compute:nova")?,
            _ => {}
        }
        self.collections
            .entry(format!("{kind}s"))
            .or_default()
            .push(made.clone());
        Ok(made)
    }

    fn plug(&mut self, port: &Value, device: &str, owner: &str) -> Result<(), Refusal> {
        let port = self.find("ports", port)?;
        if port["device_id"].as_str().is_some_and(|id| !id.is_empty()) {
            return Err((409, "PortInUse"));
        }
        (port["device_id"], port["device_owner"]) = (device.into(), owner.into());
        Ok(())
    }

    fn remove_interface(&mut self, id: &Value, router: &str) -> Result<(), Refusal> {
        let link = self.find("ports", id)?.clone();
        let floats_behind = |address: &Value| {
            address["router_id"] == router
                && self.has_port(|port| {
                    port["id"] == address["port_id"] && subnet_of(port) == subnet_of(&link)
                })
        };
        if link["device_id"] != router {
            return Err((404, "RouterInterfaceNotFound"));
        } else if self.all("floatingips").iter().any(floats_behind) {
            return Err((409, "RouterInterfaceInUseByFloatingIP"));
        }
        self.remove("ports", "id", id);
        Ok(())
    }

    fn delete(&mut self, collection: &str, id: &Value) -> Result<(), Refusal> {
        let is_interface = self.find(collection, id)?["device_owner"] == INTERFACE;
        let is_member = |port: &Value| {
            port["security_groups"]
                .as_array()
                .is_some_and(|groups| groups.contains(id))
        };
        match collection {
            "ports" if is_interface => return Err((409, "ServicePortInUse")),
            "routers" if self.has_port(|port| port["device_id"] == *id) => {
                return Err((409, "RouterInUse"));
            }
            "subnets" if self.has_port(|port| subnet_of(port) == id) => {
                return Err((409, "SubnetInUse"));
            }
            "networks" if self.has_port(|port| port["network_id"] == *id) => {
                return Err((409, "NetworkInUse"));
            }
            "security_groups" if self.has_port(is_member) => {
                return Err((409, "SecurityGroupInUse"));
            }
            "security_groups" => self.remove("security_group_rules", "security_group_id", id),
            "networks" => self.remove("subnets", "network_id", id),
            "servers" => {
                let port = self.find(collection, id)?["networks"][0]["port"].clone();
                let port = self.find("ports", &port)?;
                (port["device_id"], port["device_owner"]) = ("".into(), "".into());
            }
            _ => {}
        }
        self.remove(collection, "id", id);
        Ok(())
    }

    fn has_port(&self, is_it: impl Fn(&Value) -> bool) -> bool {
        self.all("ports").iter().any(is_it)
    }

    fn remove(&mut self, collection: &str, field: &str, value: &Value) {
        self.collections
            .entry(collection.into())
            .or_default()
            .retain(|resource| resource[field] != *value);
    }

    fn find(&mut self, collection: &str, id: &Value) -> Result<&mut Value, Refusal> {
        let all = self.collections.get_mut(collection).ok_or(NOT_FOUND)?;
        all.iter_mut()
            .find(|resource| resource["id"] == *id)
            .ok_or(NOT_FOUND)
    }
}

fn subnet_of(port: &Value) -> &Value {
    &port["fixed_ips"][0]["subnet_id"]
}

/// Number 0 is the gateway's.
fn address(subnet: &Value, number: usize) -> Value {
    let range: Ipv4Net = subnet["cidr"].as_str().unwrap().parse().unwrap();
    range.hosts().nth(number).unwrap().to_string().into()
}
