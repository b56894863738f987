//! summary: Serve the site with nginx, one host at a time.
//! parameters:
//!   targets: { type: TargetSpec }

fn plan(params) {
    rolling(params.targets, 1, |batch| {
        resources(batch, |host| [
            #{ package: ["nginx", "cron", "curl"] },
            #{ file: "/var/www/site", ensure: "directory", require: "Package[nginx]" },
            #{ file: "/var/www/site/index.html", content: `Served by ${host.name}` + "\n" },
            #{ file: "/etc/nginx/sites-enabled/default", require: "Package[nginx]", notify: "Service[nginx]",
               content: template("web/site.conf.hbs", lookup(host, "web::site")) },
            #{ file_line: "hide the version", path: "/etc/nginx/nginx.conf", line: "server_tokens off;",
               match: `^\s*#?\s*server_tokens`, require: "Package[nginx]", notify: "Service[nginx]" },
            #{ cron: "prune old logs", command: "find /var/log/nginx -mtime +30 -delete", hour: 3, minute: 15 },
            #{ service: "nginx", ensure: "running", enable: true, restart: "nginx -t && nginx -s reload" },
        ]);
        health_check(lookup(batch[0], "web::patience"), "the site answers", || {
            run_command_with(batch, |host| `curl -fsS http://127.0.0.1:${lookup(host, "web::site.port")}/`)
        });
    });
    return;
}
