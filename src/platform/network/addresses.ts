import ipaddr from "ipaddr.js";

/** Whether an IP address is on the public internet. An IPv4 address written as IPv6 is checked as IPv4. */
export function isPublicAddress(address: string): boolean {
  const parsed = ipaddr.process(address);
  // IPv6-only networks reach IPv4 hosts through NAT64 addresses, whose last four bytes are the IPv4 address.
  if (parsed.range() === "rfc6052") return isPublicAddress(parsed.toByteArray().slice(-4).join("."));
  if (parsed.kind() === "ipv6" && !parsed.match(ipaddr.parseCIDR("2000::/3"))) return false;
  return parsed.range() === "unicast";
}
