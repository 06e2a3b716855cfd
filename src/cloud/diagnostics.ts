import { KubeClient } from '../kube/client.ts';
import type { Node, Service } from '../kube/objects.ts';
import type { Controllers } from './provider.ts';

/** What `underkube doctor` has learned before it asks the cloud to check the infra. */
export interface DoctorInput {
  /** The controllers that the flags and the cloud config leave on. The cloud has been started for them. */
  controllers: Controllers;
  /** Absent when the tenant's API server cannot be reached. */
  tenant?: KubeClient;
  /** The tenant's Nodes, trimmed as the controller's cache trims them. Absent when they cannot be listed. */
  nodes?: Node[];
  /** The Services that the controller would serve, and the tenant's identity. Absent when they cannot be listed. */
  served?: ServedServices;
}

export interface ServedServices {
  services: Service[];
  identity: string;
  /** The `takeover` that the controller would have if it took the Lease now. */
  takeover?: string;
}

/** The result of one check. */
export interface Finding {
  /** What was checked, in a few words. */
  check: string;
  result: 'ok' | 'warning' | 'failed';
  detail: string;
  /** A line for each object that the finding is about. The table shows the first few. */
  items?: string[];
  /** Set when the controller would cut clients off. Such a finding comes first, and the table shows all of its items. */
  isHarm?: boolean;
  /** What to do about a warning or a failure. */
  fix?: string;
}
