#!/bin/sh
# Prints facts as JSON. Facter answers where it is installed, because hierarchies may use a site's own facts.
PATH=$PATH:/usr/sbin:/sbin:/opt/puppetlabs/bin
answer_with() {
  command -v "$1" >/dev/null && answer=$("$@" 2>/dev/null) || return 0
  case $answer in '{'*) printf '%s\n' "$answer" && exit ;; esac
}
# Only Puppet knows where its modules' custom facts are. Before Puppet 7 there is no `facts show`, but `facter -p`.
answer_with puppet facts show --show-legacy --render-as json
! command -v puppet >/dev/null || answer_with facter -p --json --show-legacy
answer_with facter --json --show-legacy

# In Facter's words. systemd knows best; without it, a container's marker and the firmware's names tell.
virtual() {
  found=$(systemd-detect-virt)
  [ -n "$found" ] || { [ -e /.dockerenv ] && found=docker; } || { [ -e /run/.containerenv ] && found=podman; } ||
    found=$(cat /sys/class/dmi/id/sys_vendor /sys/class/dmi/id/product_name | tr '\n' ' ')
  case $found in
    qemu | amazon | *KVM* | *QEMU* | *OpenStack* | *'Amazon EC2'*) echo kvm ;;
    oracle | *VirtualBox*) echo virtualbox ;;
    microsoft | Microsoft*'Virtual Machine'*) echo hyperv ;;
    google | Google*) echo gce ;;
    *VMware*) echo vmware ;;
    xen | *'HVM domU'*) echo xenhvm ;;
    lxc*) echo lxc ;;
    systemd-nspawn) echo systemd_nspawn ;;
    none) echo physical ;;
    '' | *' '*) grep -qw hypervisor /proc/cpuinfo || echo physical ;;
    *) echo "$found" ;;
  esac
}

# Each source becomes lines that start with its name, and one awk turns them all into JSON.
{
  uname -snrm | sed 's/^/uname /'
  for file in /etc/os-release /usr/lib/os-release; do
    [ -r "$file" ] && sed 's/^/os /' "$file" && break
  done
  [ -r /etc/debian_version ] && sed 's/^/debian /' /etc/debian_version
  [ -r /etc/redhat-release ] && sed 's/^/redhat /' /etc/redhat-release
  sed -n 's/^\(MemTotal\|SwapTotal\):/\1/p' /proc/meminfo
  sed 's/^/hosts /' /etc/hosts
  sed 's/^/resolver /' /etc/resolv.conf
  echo "cpus $(nproc || getconf _NPROCESSORS_ONLN)"
  echo "virtual $(virtual)"
  echo "zone $(date +%Z)"
  echo "user $(id -u) $(id -un)"
  ip -o address show | sed 's/^/address /'
  { ip -4 route show default; ip -6 route show default; } | sed 's/^/route /'
} 2>/dev/null | awk '
function quoted(text) { gsub(/[\\"[:cntrl:]]/, "", text); return "\"" text "\"" }
function pair(key, text) { return text == "" ? "" : "," quoted(key) ":" quoted(text) }
function object(key, members) { return "," quoted(key) ":{" substr(members, 2) "}" }

$1 == "uname" { kernel = $2; node = $3; release = $4; machine = $5 }
$1 == "os" && (at = index($0, "=")) { text = substr($0, at + 1); gsub(/["\047]/, "", text); os[substr($0, 4, at - 4)] = text }
$1 == "debian" && $2 ~ /^[0-9]/ { debian = $2 }
$1 == "redhat" { redhat = $0 }
$1 == "MemTotal" { memory = $2 * 1024 }
$1 == "SwapTotal" { swap = $2 * 1024 }
$1 == "hosts" && $2 !~ /^#/ { for (i = 3; i <= NF; i++) if (long == "" && index($i, node ".") == 1) long = $i }
$1 == "resolver" && ($2 == "domain" || $2 == "search") && search == "" && $3 != "." { search = $3 }
$1 == "cpus" { cpus = $2 }
$1 == "virtual" { virtual = $2 }
$1 == "zone" { zone = $2 }
$1 == "user" { uid = $2; user = $3 }
$1 == "address" && $5 !~ /^fe80/ {
  link = $3; sub(/@.*/, "", link); split($5, parts, "/")
  if (!(link in seen)) { seen[link]; links[++count] = link }
  if (!((link, $4) in address)) address[link, $4] = parts[1]
}
$1 == "route" && primary == "" { for (i = 2; i < NF; i++) if ($i == "dev") primary = $(i + 1) }

END {
  id = tolower(os["ID"]); full = os["VERSION_ID"]
  if (id == "" && redhat != "") { id = redhat ~ /CentOS/ ? "centos" : "rhel"; full = redhat; sub(/.*release /, "", full); sub(/ .*/, "", full) }
  if (id == "debian" && debian != "") full = debian
  n = split("rhel RedHat centos CentOS ol OracleLinux sles SLES almalinux AlmaLinux amzn Amazon arch Archlinux", known)
  name = id == "" ? kernel : toupper(substr(id, 1, 1)) substr(id, 2)
  for (i = 1; i < n; i += 2) if (known[i] == id) name = known[i + 1]
  kin = " " id " " os["ID_LIKE"] " "
  family = kin ~ / (debian|ubuntu) / ? "Debian" : kin ~ / (rhel|fedora|centos) / ? "RedHat" : kin ~ /suse|sles/ ? "Suse" : name
  split(full, numbers, "."); major = id == "ubuntu" ? full : numbers[1]; minor = id == "ubuntu" ? "" : numbers[2]
  architecture = family == "Debian" && machine == "x86_64" ? "amd64" : machine

  if (long == "") long = index(node, ".") || search == "" ? node : node "." search
  host = long; sub(/\..*/, "", host); domain = substr(long, length(host) + 2)
  for (i = 1; i <= count; i++) {
    link = links[i]
    if (primary == "" && link != "lo") primary = link
    interfaces = interfaces object(link, pair("ip", address[link, "inet"]) pair("ip6", address[link, "inet6"]))
    legacy = legacy pair("ipaddress_" link, address[link, "inet"]) pair("ipaddress6_" link, address[link, "inet6"])
  }
  ip = address[primary, "inet"]; ip6 = address[primary, "inet6"]

  facts = object("os", pair("name", name) pair("family", family) pair("architecture", architecture) pair("hardware", machine) \
    object("distro", ",\"codename\":" quoted(os["VERSION_CODENAME"])) \
    object("release", ",\"full\":" quoted(full) ",\"major\":" quoted(major) ",\"minor\":" quoted(minor)))
  facts = facts object("networking", pair("hostname", host) pair("domain", domain) pair("fqdn", long) \
    pair("primary", primary) pair("ip", ip) pair("ip6", ip6) object("interfaces", interfaces))
  facts = facts object("processors", ",\"count\":" cpus + 0) object("identity", ",\"uid\":" uid + 0 pair("user", user))
  facts = facts object("memory", object("system", sprintf(",\"total_bytes\":%.0f", memory)) object("swap", sprintf(",\"total_bytes\":%.0f", swap)))
  facts = facts pair("kernel", kernel) pair("kernelrelease", release) pair("hostname", host) pair("domain", domain) pair("fqdn", long)
  facts = facts pair("osfamily", family) pair("operatingsystem", name) pair("operatingsystemrelease", full)
  facts = facts pair("operatingsystemmajrelease", major) pair("lsbdistcodename", os["VERSION_CODENAME"])
  facts = facts pair("architecture", architecture) pair("hardwaremodel", machine) pair("ipaddress", ip) pair("ipaddress6", ip6) legacy
  # A hypervisor that has no name here is still one.
  facts = facts pair("virtual", virtual) ",\"is_virtual\":" (virtual == "physical" ? "false" : "true")
  facts = facts pair("timezone", zone) ",\"processorcount\":" cpus + 0
  print "{" substr(facts, 2) "}"
}'
