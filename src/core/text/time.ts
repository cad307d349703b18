// Durations and times as a person reads them.

export function formatDuration(ms: number): string {
  if (ms < 1) return "<1 ms";
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${Math.round(ms / 86_400_000)} days`;
}

/** `2026-01-31 09:30:00 UTC` */
export function formatTime(iso: string): string {
  const [day, time = ""] = iso.split("T");
  return `${day} ${time.slice(0, 8)} UTC`;
}
