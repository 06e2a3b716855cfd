import type { Logger } from './log.ts';
import type { ClientMetrics, ProcessMetrics, TenantMetrics } from './metrics.ts';

/** Where an API client logs and counts. It is either the process's telemetry or one tenant's. */
export interface Telemetry {
  log: Logger;
  metrics: ClientMetrics;
}

export interface ProcessTelemetry extends Telemetry {
  metrics: ProcessMetrics;
}

export interface TenantTelemetry extends Telemetry {
  metrics: TenantMetrics;
}
