import { useTenantLab } from '../../lab/vitest.ts';
import { cloudstackHarness } from '../contract/cloudstack-harness.ts';
import { providerContract } from '../contract/provider-contract.ts';

const lab = await useTenantLab();

providerContract('CloudStack with the webhook', () => cloudstackHarness(lab, { webhook: true }));
providerContract(
  "CloudStack 4.15 in a project's VPC, without the webhook",
  () => cloudstackHarness(lab, { webhook: false, version: '4.15.2.0', vpc: true, project: true }),
  { enforcesRanges: false },
);
