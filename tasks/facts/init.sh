#!/bin/sh
# Prints facts as JSON. Facter answers where it is installed, because hierarchies may use a site's
# own facts.
PATH=$PATH:/usr/sbin:/sbin:/opt/puppetlabs/bin

# answer_with COMMAND... ends the task with the command's output, if the command exists, succeeds
# and prints a JSON object.
answer_with() {
  command -v "$1" >/dev/null || return 0
  answer=$("$@" 2>/dev/null) || return 0
  case $answer in '{'*) printf '%s\n' "$answer" && exit ;; esac
}

# Ask Puppet first, because only Puppet knows where its modules' custom facts are. Before Puppet 7
# there is no `facts show`, and `facter -p` does its job.
answer_with puppet facts show --show-legacy --render-as json
if command -v puppet >/dev/null; then
  answer_with facter -p --json --show-legacy
fi
answer_with facter --json --show-legacy

# Prints the kind of virtual machine or container, as Facter names it. It asks systemd; without
# systemd, it looks for a container's marker file and then at the firmware's names.
virtual() {
  found=$(systemd-detect-virt)
  if [ -z "$found" ]; then
    if [ -e /.dockerenv ]; then
      found=docker
    elif [ -e /run/.containerenv ]; then
      found=podman
    else
      found=$(cat /sys/class/dmi/id/sys_vendor /sys/class/dmi/id/product_name | tr '\n' ' ')
    fi
  fi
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
    if [ -r "$file" ] && sed 's/^/os /' "$file"; then break; fi
  done
  if [ -r /etc/debian_version ]; then sed 's/^/debian /' /etc/debian_version; fi
  if [ -r /etc/redhat-release ]; then sed 's/^/redhat /' /etc/redhat-release; fi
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
$1 == "os" && (at = index($0, "=")) {
  text = substr($0, at + 1)
  gsub(/["\047]/, "", text)
  os[substr($0, 4, at - 4)] = text
}
$1 == "debian" && $2 ~ /^[0-9]/ { debian = $2 }
$1 == "redhat" { redhat = $0 }
$1 == "MemTotal" { memory = $2 * 1024 }
$1 == "SwapTotal" { swap = $2 * 1024 }
$1 == "hosts" && $2 !~ /^#/ {
  for (i = 3; i <= NF; i++) if (long == "" && index($i, node ".") == 1) long = $i
}
$1 == "resolver" && ($2 == "domain" || $2 == "search") && search == "" && $3 != "." { search = $3 }
$1 == "cpus" { cpus = $2 }
$1 == "virtual" { virtual = $2 }
$1 == "zone" { zone = $2 }
$1 == "user" { uid = $2; user = $3 }
$1 == "address" && $5 !~ /^fe80/ {
  link = $3
  sub(/@.*/, "", link)
  split($5, parts, "/")
  if (!(link in seen)) { seen[link]; links[++count] = link }
  if (!((link, $4) in address)) address[link, $4] = parts[1]
}
$1 == "route" && primary == "" { for (i = 2; i < NF; i++) if ($i == "dev") primary = $(i + 1) }

END {
  id = tolower(os["ID"])
  full = os["VERSION_ID"]
  if (id == "" && redhat != "") {
    id = redhat ~ /CentOS/ ? "centos" : "rhel"
    full = redhat
    sub(/.*release /, "", full)
    sub(/ .*/, "", full)
  }
  if (id == "debian" && debian != "") full = debian
  # Pairs of an ID and its name, where the name is more than the ID with a capital.
  spellings = "rhel RedHat centos CentOS ol OracleLinux sles SLES almalinux AlmaLinux"
  n = split(spellings " amzn Amazon arch Archlinux", known)
  name = id == "" ? kernel : toupper(substr(id, 1, 1)) substr(id, 2)
  for (i = 1; i < n; i += 2) if (known[i] == id) name = known[i + 1]
  related = " " id " " os["ID_LIKE"] " "
  if (related ~ / (debian|ubuntu) /) family = "Debian"
  else if (related ~ / (rhel|fedora|centos) /) family = "RedHat"
  else if (related ~ /suse|sles/) family = "Suse"
  else family = name
  split(full, numbers, ".")
  major = id == "ubuntu" ? full : numbers[1]
  minor = id == "ubuntu" ? "" : numbers[2]
  architecture = family == "Debian" && machine == "x86_64" ? "amd64" : machine

  if (long == "") long = index(node, ".") || search == "" ? node : node "." search
  host = long
  sub(/\..*/, "", host)
  domain = substr(long, length(host) + 2)
  for (i = 1; i <= count; i++) {
    link = links[i]
    if (primary == "" && link != "lo") primary = link
    interfaces = interfaces object(link,
      pair("ip", address[link, "inet"]) pair("ip6", address[link, "inet6"]))
    legacy = legacy pair("ipaddress_" link, address[link, "inet"])
    legacy = legacy pair("ipaddress6_" link, address[link, "inet6"])
  }
  ip = address[primary, "inet"]
  ip6 = address[primary, "inet6"]

  facts = object("os", pair("name", name) pair("family", family) \
    pair("architecture", architecture) pair("hardware", machine) \
    object("distro", ",\"codename\":" quoted(os["VERSION_CODENAME"])) \
    object("release",
      ",\"full\":" quoted(full) ",\"major\":" quoted(major) ",\"minor\":" quoted(minor)))
  facts = facts object("networking",
    pair("hostname", host) pair("domain", domain) pair("fqdn", long) \
    pair("primary", primary) pair("ip", ip) pair("ip6", ip6) object("interfaces", interfaces))
  facts = facts object("processors", ",\"count\":" cpus + 0)
  facts = facts object("identity", ",\"uid\":" uid + 0 pair("user", user))
  facts = facts object("memory", object("system", sprintf(",\"total_bytes\":%.0f", memory)) \
    object("swap", sprintf(",\"total_bytes\":%.0f", swap)))
  facts = facts pair("kernel", kernel) pair("kernelrelease", release)
  facts = facts pair("hostname", host) pair("domain", domain) pair("fqdn", long)
  facts = facts pair("osfamily", family) pair("operatingsystem", name)
  facts = facts pair("operatingsystemrelease", full) pair("operatingsystemmajrelease", major)
  facts = facts pair("lsbdistcodename", os["VERSION_CODENAME"])
  facts = facts pair("architecture", architecture) pair("hardwaremodel", machine)
  facts = facts pair("ipaddress", ip) pair("ipaddress6", ip6) legacy
  # A host whose hypervisor has no name here is virtual too.
  facts = facts pair("virtual", virtual)
  facts = facts ",\"is_virtual\":" (virtual == "physical" ? "false" : "true")
  facts = facts pair("timezone", zone) ",\"processorcount\":" cpus + 0
  print "{" substr(facts, 2) "}"
}'
