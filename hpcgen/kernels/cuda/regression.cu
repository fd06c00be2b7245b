// The screens of the two regressions. They follow cpu/regression.py step for step, with one pair in
// each thread.

// The screen of the logistic test, which takes the exact fit's own Newton steps in float32.
struct Logistic {
    // Coefficients of (1, a, b, ab), or a step in them.
    struct Beta {
        float c0, c1, c2, c3;

        // Return the largest |log odds| over the table, which is at a corner.
        __device__ __forceinline__ float largest() const {
            const float low = c0 + 2 * c1, high = c0 + 2 * c2, far = low + 2 * c2 + 4 * c3;
            return fmaxf(fmaxf(fabsf(c0), fabsf(low)), fmaxf(fabsf(high), fabsf(far)));
        }
    };

    // The sums of w, w b, w b^2, r and r b over the cells of one row of the table, where the weight
    // w is n p (1 - p) and the residual r is cases - n p.
    struct RowSums {
        float w, wb, wbb, r, rb;
    };

    // One Newton step, and what its Hessian says about the fit.
    struct Newton {
        Beta step;
        float precision;  // 1 / the variance of c3
        float decrement;  // squared
        bool is_sound;    // whether the Hessian is well conditioned
    };

    // The Hessian as L D L', with the gradient carried along.
    struct Factors {
        float i0, i1, i2, i3;                // the diagonal of 1 / D
        float l10, l20, l21, l30, l31, l32;  // the entries of L
        float g0, g1, g2, g3;                // L^-1 gradient
        bool is_sound;
    };

    // Return the sums of row a, whose odds start at `odds` and grow by `ratio` with each b.
    static __device__ __forceinline__ RowSums sum_row(const Table<9>& table, int a, float odds,
                                                      float ratio) {
        float w[3], r[3];
#pragma unroll
        for (int b = 0; b < 3; ++b, odds *= ratio) {
            const float controls = table.n[0][3 * a + b], cases = table.n[1][3 * a + b];
            const float q = 1 / (1 + odds), p = odds * q;
            w[b] = (controls + cases) * (p * q);
            r[b] = cases * q - controls * p;
        }
        return add_up(w, r);
    }

    // Return the sums of a row from the weights and residuals of its three cells.
    static __device__ __forceinline__ RowSums add_up(const float (&w)[3], const float (&r)[3]) {
        return {w[0] + w[1] + w[2], w[1] + 2 * w[2], w[1] + 4 * w[2], r[0] + r[1] + r[2],
                r[1] + 2 * r[2]};
    }

    // Return the Newton step from the coefficients beta.
    static __device__ __forceinline__ Newton solve(const Table<9>& table, const Beta& beta) {
        const float e0 = expf(beta.c0), e1 = expf(beta.c1), e2 = expf(beta.c2), e3 = expf(beta.c3);
        return solve(sum_row(table, 0, e0, e2), sum_row(table, 1, e0 * e1, e2 * e3),
                     sum_row(table, 2, e0 * e1 * e1, e2 * e3 * e3));
    }

    // Solve H step = gradient, given the sums of the rows a = 0, 1 and 2.
    static __device__ __forceinline__ Newton solve(RowSums x, RowSums y, RowSums z) {
        return substitute(factorise(x, y, z));
    }

    static __device__ __forceinline__ Factors factorise(RowSums x, RowSums y, RowSums z) {
        const float h00 = x.w + y.w + z.w, h10 = y.w + 2 * z.w, h11 = y.w + 4 * z.w;
        const float h20 = x.wb + y.wb + z.wb, h30 = y.wb + 2 * z.wb, h31 = y.wb + 4 * z.wb;
        const float h22 = x.wbb + y.wbb + z.wbb, h32 = y.wbb + 2 * z.wbb, h33 = y.wbb + 4 * z.wbb;

        // H21 equals H30.
        const float i0 = 1 / h00, l10 = h10 * i0, l20 = h20 * i0, l30 = h30 * i0;
        const float d1 = h11 - l10 * h10, m21 = h30 - l20 * h10, m31 = h31 - l30 * h10;
        const float i1 = 1 / d1, l21 = m21 * i1, l31 = m31 * i1;
        const float d2 = h22 - l20 * h20 - l21 * m21, m32 = h32 - l30 * h20 - l31 * m21;
        const float i2 = 1 / d2, l32 = m32 * i2;
        const float d3 = h33 - l30 * h30 - l31 * m31 - l32 * m32;
        const float g0 = x.r + y.r + z.r;
        const float g1 = y.r + 2 * z.r - l10 * g0;
        const float g2 = x.rb + y.rb + z.rb - l20 * g0 - l21 * g1;
        const float g3 = y.rb + 2 * z.rb - l30 * g0 - l31 * g1 - l32 * g2;
        const bool is_sound = d1 > 0 && d2 > 0 && d1 * d2 * d3 > MIN_DETERMINANT * h11 * h22 * h33;
        return {i0, i1, i2, 1 / d3, l10, l20, l21, l30, l31, l32, g0, g1, g2, g3, is_sound};
    }

    // Substitute backwards for the step.
    static __device__ __forceinline__ Newton substitute(const Factors& f) {
        const float s3 = f.g3 * f.i3;
        const float s2 = f.g2 * f.i2 - f.l32 * s3;
        const float s1 = f.g1 * f.i1 - f.l31 * s3 - f.l21 * s2;
        const float s0 = f.g0 * f.i0 - f.l30 * s3 - f.l20 * s2 - f.l10 * s1;
        const float decrement =
            f.g0 * f.g0 * f.i0 + f.g1 * f.g1 * f.i1 + f.g2 * f.g2 * f.i2 + f.g3 * s3;
        return {{s0, s1, s2, s3}, 1 / f.i3, decrement, f.is_sound};
    }

    // Return whether the fit may fail, or may have a statistic of cutoff or more. NaN passes.
    static __device__ __forceinline__ bool passes(const Table<9>& table, float cutoff, float) {
        const float z_cutoff = (sqrtf(fmaxf(cutoff, 0)) - MARGIN) / (1 + MARGIN);
        Beta beta = {0, 0, 0, 0};
#pragma unroll 1
        for (int t = 1; t <= MAX_STEPS && z_cutoff > 0; ++t) {
            const Newton newton = solve(table, beta);
            const Beta& step = newton.step;
            beta = {beta.c0 + step.c0, beta.c1 + step.c1, beta.c2 + step.c2, beta.c3 + step.c3};
            if (!(newton.is_sound && beta.largest() < MAX_LOG_ODDS)) break;

            // Stay well clear of the exact fit's two rules for giving up.
            const float size = fabsf(step.c0) + fabsf(step.c1) + fabsf(step.c2) + fabsf(step.c3);
            if ((t >= 5 && !(size < 15)) || (t >= 8 && !(fabsf(size - 1) > 0.05f))) break;

            // Bound the Wald ratio that the remaining steps could reach; see docs/architecture.md.
            const float moved = step.largest(), z = fabsf(beta.c3) * sqrtf(newton.precision);
            const float z_bound = (1 + moved) * (z + moved * sqrtf(newton.decrement));
            if (moved < SETTLED && z_bound < z_cutoff) return false;
            if (!(moved > FINISHED)) break;
        }
        return true;
    }
};

// The screen of the linear test. Class 1 of a table sums the rounded trait, and the unrounded one's
// sum of squares is at least `squares`. Rounding moves the effect by at most ROUNDING_SLACK, and
// the whole fit by twice that.
struct Linear {
    static __device__ __forceinline__ Logistic::RowSums sum_row(const Table<9>& table, int a) {
        const int *n = table.n[0] + 3 * a, *y = table.n[1] + 3 * a;
        return Logistic::add_up({float(n[0]), float(n[1]), float(n[2])},
                                {float(y[0]), float(y[1]), float(y[2])});
    }

    static __device__ __forceinline__ bool passes(const Table<9>& table, float cutoff,
                                                  float squares) {
        const Logistic::RowSums x = sum_row(table, 0), y = sum_row(table, 1), z = sum_row(table, 2);
        const Logistic::Newton fit = Logistic::solve(x, y, z);
        const float n = x.w + y.w + z.w, length = sqrtf(fit.decrement);
        const float effect =
            fabsf(fit.step.c3) * sqrtf(fit.precision) + MARGIN * length + ROUNDING_SLACK;
        const float longest = (1 + MARGIN) * length + 2 * ROUNDING_SLACK;
        const float residual = squares - longest * longest;
        const bool is_weak = effect * effect * (n - 4) < (1 - MARGIN) * cutoff * residual;
        return !(fit.is_sound && n > 4.5f && residual > 0 && is_weak);
    }
};
