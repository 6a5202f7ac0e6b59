import ipaddr from "ipaddr.js";

/** Whether an IP address is one on the public internet. An IPv4 address written as IPv6 is judged as itself. */
export function isPublicAddress(address: string): boolean {
  const parsed = ipaddr.process(address);
  // A network with only IPv6 reaches IPv4 hosts through these, which end in the host's address.
  if (parsed.range() === "rfc6052") return isPublicAddress(parsed.toByteArray().slice(-4).join("."));
  if (parsed.kind() === "ipv6" && !parsed.match(ipaddr.parseCIDR("2000::/3"))) return false;
  return parsed.range() === "unicast";
}
