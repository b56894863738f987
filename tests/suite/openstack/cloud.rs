//! The resources behind the mock, with the refusals of Neutron that depend on the order of requests.

use std::collections::HashMap;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::mock::Request;

pub const HIDDEN_IMAGE: &str = "0b0f6a52-6d0e-4a3c-9c53-0d5a3f1e7c11";
const INTERFACE: &str = "network:router_interface";

/// A status, and the `type` of Neutron's error.
pub type Refusal = (u16, &'static str);
const NOT_FOUND: Refusal = (404, "NotFound");

pub struct Cloud {
    url: String,
    collections: HashMap<String, Vec<Value>>,
    made: usize,
    /// What the catalog puts after the address of the compute service.
    pub compute_path: &'static str,
    pub regions: Vec<&'static str>,
    pub has_volumes: bool,
    /// The names of the servers whose cell does not answer.
    pub in_down_cell: Vec<&'static str>,
}

impl Cloud {
    pub fn new(url: &str) -> Cloud {
        let collections = json!({
            "images": [
                {"id": "i", "name": "blank", "status": "active"},
                {"id": "d", "name": "debian-12", "status": "active"},
                {"id": "u", "name": "ubuntu:24.04", "status": "active", "min_disk": 1},
                {"id": HIDDEN_IMAGE, "name": "old", "status": "active", "os_hidden": true, "min_disk": 10},
            ],
            "flavors": [
                {"id": "f", "name": "small", "vcpus": 1, "ram": 512, "disk": 1},
                {"id": "4", "name": "m1.large", "vcpus": 4, "ram": 8192, "disk": 80},
                {"id": "0", "name": "diskless", "vcpus": 1, "ram": 512, "disk": 0},
                {"id": "h", "name": "huge", "vcpus": 999, "ram": 512, "disk": 1},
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
            compute_path: "",
            regions: vec!["one"],
            has_volumes: true,
            in_down_cell: Vec::new(),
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
            ["GET", ".well-known", "openstack", "api"] => {
                Ok(json!({"name": "site", "profile": {"auth": {"auth_url": self.url}}}))
            }
            ["GET", "volumev3", "v3", "limits"] => Ok(json!({"limits": {"absolute": {
                "maxTotalVolumes": 10, "totalVolumesUsed": 0,
                "maxTotalVolumeGigabytes": 1000, "totalGigabytesUsed": 0,
            }}})),
            ["GET", _, _, "limits"] | ["GET", _, _, "quotas", ..] => Ok(json!({})),
            ["GET", _, _, "images"] => self.list_images(request),
            ["GET", _, _, "images", id] => Ok(self.find("images", &id.into())?.clone()),
            ["GET", _, _, "servers", "detail"] => Ok(self.list_servers(request)),
            ["GET", _, _, "servers", id] => self.show_server(id),
            ["GET", _, _, _] | ["GET", _, _, _, "detail"] => {
                let network = request.filter("network_id");
                let is_shown =
                    |it: &&Value| network.as_ref().is_none_or(|id| it["network_id"] == *id);
                let shown: Vec<&Value> = self.all(&plural).iter().filter(is_shown).collect();
                Ok(json!({&plural: shown}))
            }
            ["POST", _, version, "servers"] => self.create_server(version, body[key].clone()),
            ["POST", _, _, "servers", id, "metadata"] => {
                let metadata = &mut self.find("servers", &id.into())?["metadata"];
                for (name, value) in body["metadata"].as_object().unwrap() {
                    metadata[name] = value.clone();
                }
                Ok(json!({"metadata": metadata}))
            }
            ["POST", _, _, "servers", id, "os-interface"] => {
                self.plug(&body["interfaceAttachment"]["port_id"], id, "compute:nova")?;
                Ok(body.clone())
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
            let mut endpoints = Vec::new();
            let suffix = if kind == "compute" {
                self.compute_path
            } else {
                ""
            };
            for region in &self.regions {
                let place = if *region == "one" {
                    String::new()
                } else {
                    format!("-{region}")
                };
                for (interface, path) in [("internal", "-inside/"), ("public", suffix)] {
                    let url = format!("{}/{kind}{place}{path}", self.url);
                    endpoints
                        .push(json!({"interface": interface, "region_id": region, "url": url}));
                }
            }
            json!({"type": kind, "endpoints": endpoints})
        };
        let mut catalog = ["compute", "network", "image"].map(service).to_vec();
        if self.has_volumes {
            catalog.push(service("volumev3"));
        }
        json!({"token": {"project": {"id": "p", "name": "lab"}, "catalog": catalog}})
    }

    /// Glance reads what comes before a name's first colon as an operator.
    fn list_images(&self, request: &Request) -> Result<Value, Refusal> {
        let mut images = self.all("images").to_vec();
        images.retain(|image| image["os_hidden"] != true);
        if let Some(filter) = request.filter("name") {
            let name = match filter.split_once(':') {
                None => filter.as_str(),
                Some(("eq", name)) => name,
                Some(_) => return Err((400, "Unable to filter by unknown operator")),
            };
            images.retain(|image| image["name"] == name);
        }
        Ok(json!({"images": images}))
    }

    fn is_in_down_cell(&self, server: &Value) -> bool {
        self.in_down_cell.iter().any(|name| server["name"] == *name)
    }

    /// Nova leaves out the servers of a cell that is down, and does not say so.
    fn list_servers(&self, request: &Request) -> Value {
        let mut servers = self.all("servers").to_vec();
        servers
            .retain(|server| !self.is_in_down_cell(server) && server["status"] != "SOFT_DELETED");
        if let Some(tag) = request.filter("tags") {
            servers.retain(|it| {
                it["tags"]
                    .as_array()
                    .is_some_and(|tags| tags.contains(&json!(tag)))
            });
        }
        // It shows no fault of a server that was never placed on a host.
        for server in &mut servers {
            server.as_object_mut().unwrap().remove("fault");
        }
        json!({"servers": servers})
    }

    fn show_server(&mut self, id: &str) -> Result<Value, Refusal> {
        let server = self.find("servers", &id.into())?.clone();
        if self.is_in_down_cell(&server) {
            return Err((500, "Unexpected API Error"));
        }
        Ok(json!({"server": server}))
    }

    fn create_server(&mut self, version: &str, mut server: Value) -> Result<Value, Refusal> {
        // The legacy endpoint drops what its version does not know.
        if version == "v2" {
            server.as_object_mut().unwrap().remove("tags");
        }
        let has_disk = self.find("flavors", &server["flavorRef"])?["disk"] != 0;
        if !has_disk && server["block_device_mapping_v2"].is_null() {
            return Err((
                403,
                "Only volume-backed servers are allowed for flavors with zero disk.",
            ));
        }
        if server["flavorRef"] == "h" {
            self.made += 1;
            server["id"] = format!("id-{}", self.made).into();
            server["status"] = "ERROR".into();
            server["OS-SRV-USG:launched_at"] = Value::Null;
            server["fault"] = json!({"code": 500, "message": "No valid host was found. "});
            self.collection("servers").push(server.clone());
            return Ok(json!({"server": server}));
        }
        server["OS-SRV-USG:launched_at"] = "2026-01-01T00:00:00.000000".into();
        Ok(json!({"server": self.create("server", server)?}))
    }

    /// The resource whose name is `kubernetes-NAME`.
    pub fn named(&mut self, collection: &str, name: &str) -> &mut Value {
        let mut all = self.collections.get_mut(collection).unwrap().iter_mut();
        all.find(|it| it["name"] == format!("kubernetes-{name}"))
            .unwrap()
    }

    pub fn collection(&mut self, name: &str) -> &mut Vec<Value> {
        self.collections.entry(name.into()).or_default()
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
                if made["mac_address"].is_null() {
                    made["mac_address"] = format!("fa:16:3e:00:00:{number:02x}").into();
                }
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

    pub fn delete(&mut self, collection: &str, id: &Value) -> Result<(), Refusal> {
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
                for port in self.collection("ports") {
                    if port["device_id"] == *id {
                        (port["device_id"], port["device_owner"]) = ("".into(), "".into());
                    }
                }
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
